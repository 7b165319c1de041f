"""The eout command."""
