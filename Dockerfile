# One image for all three roles. docs/guides/kubernetes.md shows how to add a project's toolchain.
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/nightcrew && /opt/nightcrew/bin/pip install --no-cache-dir /source

FROM python:3.11-slim-bookworm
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
