# The base image of every operator. `operator build` builds it when it is missing; by hand, from a checkout:
#
#   docker build -f build/Dockerfile -t watchkeeper:VERSION .

# Any Debian or Ubuntu image with Python 3.11 or later, its venv module and CA certificates.
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS builder
# Both trust the system's certificates, so that one mount serves a network that inspects TLS.
ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_PROGRESS_BAR=off
WORKDIR /source

ARG HELM_VERSION="3.*"
COPY operator/watchkeeper/support/programs/fetch.py /tmp/fetch.py
# With the system's site-packages, `pip install` also works for a user who can't write to the environment.
RUN python3 -m venv --system-site-packages /opt/watchkeeper \
 && /opt/watchkeeper/bin/pip install --quiet --no-compile --target /tmp/rattler 'py-rattler>=0.20' \
 && PYTHONPATH=/tmp/rattler python3 /tmp/fetch.py "kubernetes-helm ${HELM_VERSION}" /tmp/helm \
 && apt-get update -qq && apt-get install -qq --no-install-recommends tini \
 && install -D -t /out /tmp/helm/bin/helm && install /usr/bin/tini-static /out/tini \
 && rm -rf /tmp/* /var/lib/apt/lists/*

# Of the `ansible` distribution, only these collections stay.
ARG COLLECTIONS="kubernetes.core community.general community.library_inventory_filtering_v1 \
community.crypto community.okd community.postgresql ansible.posix ansible.utils"
ARG ANSIBLE=ansible
COPY pyproject.toml build/dependencies.py ./
RUN /opt/watchkeeper/bin/python dependencies.py "${ANSIBLE}" ${COLLECTIONS}

COPY README.md ./
COPY build/ build/
COPY operator/ operator/
# ansible-galaxy must see our own collections as installed, or it would ask Galaxy for them.
RUN /opt/watchkeeper/bin/pip install --quiet --no-deps --prefix /own . \
 && cd /own/lib/python3*/site-packages && mkdir ansible_collections \
 && ln -s ../watchkeeper/backends/ansible/collections/ansible_collections/operator_sdk ansible_collections/ \
 && ln -s ../watchkeeper/backends/ansible/collections/ansible_collections/watchkeeper ansible_collections/ \
 && for name in operator ansible-operator helm-operator ansible-galaxy; do \
      ln -s /opt/watchkeeper/bin/$name /out/$name; \
    done

FROM ${PYTHON_IMAGE}
COPY --from=builder /opt/watchkeeper /opt/watchkeeper
COPY --from=builder /out /usr/local/bin
COPY --from=builder /own /opt/watchkeeper

# The user, the folders and /tini are where projects written for operator-sdk's images expect them.
RUN echo "ansible:x:1001:0:operator:/opt/ansible:/usr/sbin/nologin" >> /etc/passwd \
 && install -d -o 1001 -g 0 -m 775 /opt/ansible /opt/ansible/.ansible /opt/ansible/.ansible/tmp \
 && ln -s ansible /opt/helm && ln -s /usr/local/bin/tini /tini \
 && mkdir /etc/ansible && echo "localhost ansible_connection=local" > /etc/ansible/hosts \
 && printf '[defaults]\nroles_path = /opt/ansible/roles\n' > /etc/ansible/ansible.cfg

# USER names a UID that /etc/passwd doesn't know. /tmp is the only folder that must be writable.
ENV PATH=/opt/watchkeeper/bin:$PATH LANG=C.UTF-8 \
    PIP_NO_CACHE_DIR=1 PIP_CERT=/etc/ssl/certs/ca-certificates.crt \
    HOME=/opt/ansible USER=ansible USER_NAME=ansible USER_UID=1001 \
    ANSIBLE_LOCAL_TEMP=/tmp ANSIBLE_REMOTE_TEMP=/tmp ANSIBLE_ASYNC_DIR=/tmp/ansible-async \
    HELM_CACHE_HOME=/tmp/helm/cache HELM_CONFIG_HOME=/tmp/helm/config
WORKDIR /opt/ansible
USER 1001
ENTRYPOINT ["/tini", "--", "operator", "run"]
CMD []
