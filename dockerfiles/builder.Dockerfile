# Runs a release with Wine, QEMU and the toolchains of one project in place. `gpuship images --builder` builds it.
ARG BASE=debian:12-slim
FROM ${BASE}

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates git make osslsigncode python3-venv qemu-user wine wine64 \
 && rm -rf /var/lib/apt/lists/*

# Empty, unless the network has a certificate authority of its own.
COPY extra-ca.crt /tmp/
RUN cat /tmp/extra-ca.crt >> /etc/ssl/certs/ca-certificates.crt && git config --system safe.directory /src
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt REQUESTS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt \
    PATH=/opt/gpuship/bin:$PATH GPUSHIP_CACHE=/var/cache/gpuship LANG=C.UTF-8

COPY requirements.txt /tmp/
RUN python3 -m venv /opt/gpuship && pip install --no-cache-dir -r /tmp/requirements.txt
COPY site-packages/ /tmp/site-packages/
COPY gpuship /opt/gpuship/bin/gpuship
RUN cp -r /tmp/site-packages/* /opt/gpuship/lib/python3*/site-packages/

COPY gpuship.lock /tmp/
RUN python -m gpuship.toolchains.prefetch /tmp/gpuship.lock

WORKDIR /src
CMD ["invoke", "release"]
