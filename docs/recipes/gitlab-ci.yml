# An earlier job leaves image.tar, from `docker save` or any other builder.
gpu-start-up-gate:
  image: debian:stable-slim
  script:
    - tools/gpuprobe scan image.tar --arch A100,H100 --junit scan.xml --json scan.json
  artifacts:
    when: always
    paths: [scan.json]
    reports:
      junit: scan.xml
