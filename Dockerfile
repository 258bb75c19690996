# Any Debian-like image with Python 3.11 or later and its venv module.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ARG EXTRAS=download,parquet,s3,view
COPY constraints.txt pyproject.toml README.md /source/
COPY broker /source/broker
# As a variable, the pins also reach the environment in which pip builds the wheel.
RUN python3 -m venv /opt/venv \
    && PIP_CONSTRAINT=/source/constraints.txt /opt/venv/bin/pip install --no-cache-dir --only-binary :all: "/source[${EXTRAS}]"
# Compile the kernels now, and have every Python of the image borrow them as it starts.
RUN /opt/venv/bin/python -I -m broker.image.warm /opt/kernels \
    && packages=$(/opt/venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))') \
    && echo 'import broker.image.kernels; broker.image.kernels.borrow("/opt/kernels")' > "$packages/kernels.pth"

FROM ${BASE}
LABEL org.opencontainers.image.title="novelty-broker" \
      org.opencontainers.image.description="An alert broker that finds novel astronomical spectra in a Kafka stream"
RUN useradd --uid 10001 --user-group --no-create-home --no-log-init --home-dir /tmp broker \
    && install -d -o broker -g broker /models /state
COPY --from=build /opt /opt
ENV PATH=/opt/venv/bin:$PATH \
    HOME=/tmp \
    PYTHONUNBUFFERED=1 \
    NOVELTY_BROKER_REGISTRY=/models \
    NOVELTY_BROKER_METRICS_HOST=0.0.0.0
USER 10001:10001
# The one place that is written to. As a volume, it stays writable under --read-only.
VOLUME /tmp
EXPOSE 9464 8765
ENTRYPOINT ["novelty-broker"]
CMD ["serve"]
