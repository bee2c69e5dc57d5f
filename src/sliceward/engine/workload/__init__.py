"""Request generators and streams."""
