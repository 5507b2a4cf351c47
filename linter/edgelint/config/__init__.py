"""The user's choices: where they are found, what they may be, and how they combine."""
