# `operator build` builds the base image first if it is missing.
ARG BASE_IMAGE=watchkeeper:0.1.0
FROM ${BASE_IMAGE}

COPY watches.yaml ${HOME}/watches.yaml
COPY controllers/ ${HOME}/controllers/
