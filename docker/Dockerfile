# The default base of task images. HARNESS_BASE_IMAGE names another; a task needs sh, git and its own language.
ARG PARENT=node:22-bookworm-slim
FROM ${PARENT}
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        build-essential ca-certificates git python3 python3-dev python3-venv ripgrep \
    && rm -rf /var/lib/apt/lists/*
