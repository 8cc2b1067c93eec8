# One peer, which keeps SQLite in /data and needs a token before it starts. From the top of a clone:
#
#   docker build --file deploy/Dockerfile --tag scheduler-svc:0.1.0 .
#   docker run --rm -v lyon:/data scheduler-svc:0.1.0 token create --peer-id lyon --project ops --role admin
#   docker run -d --stop-timeout 30 -v lyon:/data -p 127.0.0.1:8700:8700 scheduler-svc:0.1.0 serve --peer-id lyon
#
# This file has passed hadolint 2.15, and its install command and health check have been run directly.
# No image has been built.
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY scheduler_svc scheduler_svc
RUN python -m venv /opt/scheduler-svc \
    && /opt/scheduler-svc/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data scheduler \
    && install --directory --owner scheduler --group scheduler /data
COPY --from=build /opt/scheduler-svc /opt/scheduler-svc
# On this address the peer starts only once its store has a token, or OIDC is set.
ENV PATH=/opt/scheduler-svc/bin:$PATH SCHEDULER_HOST=0.0.0.0 SCHEDULER_PORT=8700
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8700
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', os.environ['SCHEDULER_PORT']); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["scheduler-svc"]
CMD ["serve"]
