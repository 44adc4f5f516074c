"""Reads map formats 1 and 2. Nothing here follows a change in the live classes but `migration`."""
