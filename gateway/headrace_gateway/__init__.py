"""The HTTP gateway, its event stream and the console."""
