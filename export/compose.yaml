services:
  serving:
    image: tensorflow/serving:2.20.0
    platform: linux/amd64
    command:
      - --model_config_file=/config/models.config
      - --enable_batching=true
      - --batching_parameters_file=/config/batching.config
    # Loopback only, because Serving asks for no credentials.
    ports:
      - "127.0.0.1:8500:8500" # gRPC
      - "127.0.0.1:8501:8501" # REST
    volumes:
      - "${RUN:?Set RUN to the absolute path of a run folder}/saved_model:/models/tcv:ro"
      - ./models.config:/config/models.config:ro
      - ./batching.config:/config/batching.config:ro
