# A target's runtime image. `gpuship images` lays the packs out in three folders, and adds ENV and ENTRYPOINT.
ARG BASE=debian:12-slim
FROM ${BASE}

# From what changes least to what changes most, so that an update pulls only the last layer.
COPY vendor/ /opt/app/
COPY runtime/ /opt/app/
COPY part/ /opt/app/

ENV PATH=/opt/app/bin:$PATH HOME=/tmp
USER 65532:65532
WORKDIR /tmp
