# Each key of a Memcached's spec overrides the variable of its snake-cased name.
size: 1
image: docker.io/library/memcached:1.6-alpine
memory_megabytes: 64
