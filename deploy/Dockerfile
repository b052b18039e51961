# From the top of the repository: docker build -f deploy/Dockerfile -t gangpack:0.1.0 .
FROM python:3.12-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends build-essential
COPY . /src
RUN python -m venv /opt/gangpack && /opt/gangpack/bin/pip install --no-cache-dir '/src[live,dra]'

FROM python:3.12-slim
COPY --from=build /opt/gangpack /opt/gangpack
ENV PATH=/opt/gangpack/bin:$PATH NUMBA_CACHE_DIR=/tmp/numba
USER 65532:65532
ENTRYPOINT ["gangpack"]
CMD ["run"]
