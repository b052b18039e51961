"""What the API server will do to a pod that does not exist yet: add to it, count it towards a quota, or refuse it."""
