FROM python:3.13-slim AS build
RUN python -m venv /opt/headrace
WORKDIR /source
COPY . .
RUN /opt/headrace/bin/pip install --no-cache-dir --constraint requirements.txt .

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home headrace \
    && install --directory --owner headrace /var/lib/headrace
COPY --from=build /opt/headrace /opt/headrace
ENV PATH=/opt/headrace/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    HEADRACE_STATE_DIR=/var/lib/headrace
USER 10001
ENTRYPOINT ["headrace"]
CMD ["--help"]
