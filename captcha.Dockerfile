# The CAPTCHA's server alone, without TensorFlow. docs/captcha.md says how to run it.
FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /venv && TPGN_ONLY=captcha /venv/bin/pip install --no-cache-dir /source

FROM python:3.12-slim
# --build-arg JAVA=1 is for --grader=meteor, and for --renew on a pool that has the METEOR rule.
ARG JAVA
RUN if [ -n "$JAVA" ]; then apt-get update \
    && apt-get install -y --no-install-recommends default-jre-headless \
    && rm -r /var/lib/apt/lists; fi \
    && useradd --uid 1000 captcha && install -d -o captcha /state
COPY --from=build /venv /venv
ENV PATH=/venv/bin:$PATH TPGN_CAPTCHA_STORE=/state/state.sqlite
USER captcha
VOLUME /state
EXPOSE 8080
HEALTHCHECK CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/healthz')"]
ENTRYPOINT ["tpgn", "captcha_serve", "--pool_dir=/pool", "--host=0.0.0.0"]
