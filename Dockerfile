# Any Debian or Ubuntu image whose python3 is 3.11 or later.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS runtime
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates libcap2-bin python3 \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin

FROM runtime AS build
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      gcc libc6-dev python3-dev python3-venv
COPY . /src
RUN python3 -m venv /opt/qoemon \
 && /opt/qoemon/bin/pip install --no-cache-dir --only-binary :all: -c /src/constraints.txt /src \
 && /opt/qoemon/bin/pip uninstall -y pip setuptools \
 && install -m 644 /src/deploy/image/*.py /opt/qoemon/

FROM runtime
COPY --from=build /opt/qoemon /opt/qoemon
# A user other than root gets a capability only from a file. This one is permitted (p) and not
# effective, or the file could not be run at all in a container that was denied NET_RAW.
RUN cp -L /usr/bin/python3 /opt/qoemon/bin/python-net-raw \
 && setcap cap_net_raw=p /opt/qoemon/bin/python-net-raw \
 && install -d -m 700 -o 65532 -g 65532 /var/lib/qoemon
ENV PATH=/opt/qoemon/bin:/usr/bin:/bin STATE_DIRECTORY=/var/lib/qoemon
VOLUME /var/lib/qoemon
USER 65532:65532
EXPOSE 9977 5004/udp
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s \
  CMD ["python", "/opt/qoemon/healthcheck.py"]
ENTRYPOINT ["/opt/qoemon/bin/python-net-raw", "/opt/qoemon/entrypoint.py"]
CMD ["run"]
