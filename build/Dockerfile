# The base image of every operator. `operator build` builds it when it is missing; by hand, from a checkout:
#
#   docker build -f build/Dockerfile -t watchkeeper:VERSION .

# An image with Python 3.11 or later, its venv module and CA certificates, which fetches the programs.
ARG PYTHON_IMAGE=""
# The image that the result starts from. It needs glibc and sh, and its package manager is never called.
ARG SYSTEM_IMAGE=${PYTHON_IMAGE:-debian:bookworm-slim}

FROM ${SYSTEM_IMAGE} AS system
USER 0
RUN python3 -V > /etc/python-version 2>&1 || true

FROM ${PYTHON_IMAGE:-python:3.11-slim-bookworm} AS tools
USER 0
# Both trust the system's certificates, so that one mount serves a network that inspects TLS.
ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
COPY build/ /source/build/
RUN python3 -m venv /tools \
 || { echo "PYTHON_IMAGE needs Python and venv; name an image without them as SYSTEM_IMAGE" >&2; exit 1; } \
 && /tools/bin/pip install --quiet --no-cache-dir --no-compile --disable-pip-version-check \
      --constraint /source/build/pypi-pins.txt py-rattler hatchling

FROM tools AS wheel
COPY pyproject.toml README.md /source/
COPY operator/ /source/operator/
RUN cd /source && /tools/bin/hatchling build --target wheel --directory /wheel

FROM tools AS programs
# In a copy, the system's own certificates can't be mistaken for those that are mounted for the build.
COPY --from=system /etc /system/etc
ARG HELM_VERSION="3.*"
RUN /tools/bin/python /source/build/programs.py install "${HELM_VERSION}"

# Here pip chooses the wheels that suit the system's glibc.
FROM ${SYSTEM_IMAGE} AS packages
USER 0
COPY --from=programs /out /
COPY pyproject.toml build/dependencies.py build/pypi-pins.txt /source/
RUN /opt/watchkeeper/bin/python3 -B /source/dependencies.py common
# One of full, helm and python.
ARG WATCHKEEPER_VARIANT=full
# Of the `ansible` distribution, only these collections stay.
ARG COLLECTIONS="kubernetes.core community.general community.library_inventory_filtering_v1 \
community.crypto community.okd community.postgresql ansible.posix ansible.utils"
ARG ANSIBLE=ansible
RUN /opt/watchkeeper/bin/python3 -B /source/dependencies.py variant "${WATCHKEEPER_VARIANT}" "${ANSIBLE}" ${COLLECTIONS}
COPY --from=wheel /wheel /source
RUN /opt/watchkeeper/bin/python3 -B /source/dependencies.py own "${WATCHKEEPER_VARIANT}"

FROM ${SYSTEM_IMAGE}
USER 0
COPY --from=packages /opt/watchkeeper /opt/watchkeeper
COPY --from=packages /staged /
COPY --from=packages /own /opt/watchkeeper
COPY build/system.py /opt/watchkeeper/
RUN /opt/watchkeeper/bin/python3 -B /opt/watchkeeper/system.py

ARG WATCHKEEPER_VARIANT=full
# Our curl and tar come last, so that the system's own win, even those that a project installs later.
# USER names a UID that /etc/passwd doesn't know. /tmp is the only folder that must be writable.
ENV PATH=/opt/watchkeeper/bin:${PATH:-/usr/local/bin:/usr/bin:/bin}:/opt/watchkeeper/fallback LANG=C.UTF-8 \
    WATCHKEEPER_VARIANT=${WATCHKEEPER_VARIANT} \
    PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PIP_CERT=/opt/watchkeeper/ssl/cert.pem \
    HOME=/opt/ansible USER=ansible USER_NAME=ansible USER_UID=1001 \
    ANSIBLE_LOCAL_TEMP=/tmp ANSIBLE_REMOTE_TEMP=/tmp ANSIBLE_ASYNC_DIR=/tmp/ansible-async \
    HELM_CACHE_HOME=/tmp/helm/cache HELM_CONFIG_HOME=/tmp/helm/config
WORKDIR /opt/ansible
USER 1001
ENTRYPOINT ["/tini", "--", "operator", "run"]
CMD []
