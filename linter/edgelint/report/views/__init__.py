"""Every word and figure of the page. Its script only draws them."""
