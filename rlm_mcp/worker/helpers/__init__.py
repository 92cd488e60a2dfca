"""What sandbox code calls, a file a family."""
