"""For what fails to deploy, another spelling that does."""
