# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up

x-gpus: &gpus
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: all
            capabilities: [gpu]

services:
  worker-train: *gpus
  worker-infer: *gpus
