apiVersion: v2
name: valkey
description: One Valkey server that keeps its data in memory only.
version: 0.1.0
