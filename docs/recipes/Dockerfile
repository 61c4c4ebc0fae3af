FROM app
# The build fails if anything would JIT or not load. gpuprobe itself stays out of the image.
RUN --mount=type=bind,source=tools/gpuprobe,target=/usr/local/bin/gpuprobe gpuprobe scan / --arch A100,H100
