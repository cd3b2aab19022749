# Serves the newest export of one model:  tpgn export && docker compose up
# For another model:                      MODEL=flickr8k_rrnn docker compose up
services:
  captions:
    image: tensorflow/serving:${TF_SERVING:-2.21.0}
    platform: linux/amd64 # It has no other image. On ARM, use `tpgn serve`.
    environment:
      MODEL_NAME: ${MODEL:-coco_tpgn_siglip}
    command:
      - --enable_batching=true
      - --batching_parameters_file=/models/${MODEL:-coco_tpgn_siglip}/batching.config
      - --rest_api_timeout_in_ms=60000
    volumes:
      - ./saved_models/${MODEL:-coco_tpgn_siglip}:/models/${MODEL:-coco_tpgn_siglip}:ro
    # TF Serving has no authentication, so it listens on this machine alone.
    ports:
      - 127.0.0.1:8500:8500 # gRPC
      - 127.0.0.1:8501:8501 # REST
    restart: unless-stopped
