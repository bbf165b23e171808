"""What every server-rendered page shares."""
