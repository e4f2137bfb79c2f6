"""What an eval came to, and the forms in which that is written: console, JSON lines, Markdown and JUnit."""
