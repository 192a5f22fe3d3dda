"""The statquery command."""
