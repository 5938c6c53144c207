# One image for all three roles. docs/guides/kubernetes.md shows how to add a project's toolchain.

# nightcrew runs on this Python, and it is a mission's `python` too. 3.11 or newer.
ARG PYTHON_VERSION=3.11
# For a mirror, such as registry.example.com/library/python.
ARG PYTHON_IMAGE=python

FROM ${PYTHON_IMAGE}:${PYTHON_VERSION}-slim-bookworm AS build
# scripts/lock writes these. A private index is named in the secret `pip`, which no layer keeps.
COPY deploy/image /source/deploy/image
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    python -m venv /opt/builder \
    && /opt/builder/bin/pip install --no-cache-dir --require-hashes \
        -r /source/deploy/image/build-requirements.txt \
    && /opt/builder/bin/pip wheel --no-cache-dir --require-hashes --no-build-isolation \
        -w /opt/wheelhouse -r /source/deploy/image/requirements.txt
COPY . /source
RUN /opt/builder/bin/pip wheel --no-index --no-deps --no-build-isolation -w /opt/wheelhouse /source \
    && python -m venv /opt/nightcrew \
    && /opt/nightcrew/bin/pip install --no-index --no-deps /opt/wheelhouse/*.whl \
    && /opt/nightcrew/bin/pip check

FROM ${PYTHON_IMAGE}:${PYTHON_VERSION}-slim-bookworm
# Under restricted pod security bubblewrap fails at once and Landlock takes over. Were it absent,
# each process would first try to download it.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /state --create-home nightcrew
COPY --from=build /opt/nightcrew /opt/nightcrew
# Only the command goes on PATH, so that a mission's `python` is not nightcrew's own.
RUN ln -s /opt/nightcrew/bin/nightcrew /usr/local/bin/nightcrew
# A number, which is all that runAsNonRoot can verify.
USER 10001:10001
WORKDIR /state
ENV LANG=C.UTF-8
# tini reaps the orphans that commands leave, and passes SIGTERM on.
ENTRYPOINT ["tini", "--", "nightcrew"]
CMD ["--help"]
