"""What happened in a session: events, and views of them."""
