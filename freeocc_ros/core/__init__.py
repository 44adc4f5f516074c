"""Values and conventions that every stage shares."""
