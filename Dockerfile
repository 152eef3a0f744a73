# PyPI's torch for Linux on x86-64 includes CUDA, so one image serves a GPU (--gpus all) or a CPU.
FROM python:3.12-slim

RUN useradd --create-home --uid 1000 peekchat && install -d -o peekchat /data /models
WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY . .

USER peekchat
ENV PEEKCHAT_HOST=0.0.0.0 PEEKCHAT_PORT=7860 PEEKCHAT_DATA_DIR=/data HF_HOME=/models
VOLUME ["/data", "/models"]
EXPOSE 7860
HEALTHCHECK --start-period=30m \
  CMD ["python", "-c", "import os, urllib.request as r; r.urlopen(f'http://127.0.0.1:{os.environ[\"PEEKCHAT_PORT\"]}/healthz')"]
ENTRYPOINT ["python", "app.py"]
