"""A release's revisions: installing, upgrading, recovering and uninstalling."""
