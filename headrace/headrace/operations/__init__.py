"""What operators do to a whole deployment."""
