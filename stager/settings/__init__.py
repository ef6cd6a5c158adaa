"""What the site, the user and the command line ask for, resolved into one value."""
