# The example operators of this repository, which deploy/ runs. The base image is build/Dockerfile.
ARG BASE_IMAGE=watchkeeper:0.1.0
FROM ${BASE_IMAGE}

COPY watches.yaml ${HOME}/watches.yaml
COPY roles/ ${HOME}/roles/
COPY playbooks/ ${HOME}/playbooks/
COPY helm-charts/ ${HOME}/helm-charts/
COPY controllers/ ${HOME}/controllers/
