"""Plans a comparison, and measures it on a back end."""
