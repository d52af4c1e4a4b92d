"""Finds the cluster and our identity in it, as kubectl does."""
