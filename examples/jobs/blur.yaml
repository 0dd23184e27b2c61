# Blurs a picture with a kernel from a file, on CUDA or OpenCL.
#
#   kernflow run blur.yaml --set radius=5 --load picture=photo.png
version: 1

vars: {radius: 3}

kernels:
  blur: {file: [blur.cu, blur.cl], defines: {RADIUS: radius}}

buffers:
  picture: {load: shapes.png, type: uint8, channels: 3}
  blurred: {like: picture, save: blurred.png}

steps:
  - run: blur
    over: [picture.width, picture.height]
    args: [picture, blurred, picture.width, picture.height]
