# go-qrcode, a Go module.
name: go-qrcode
source: upstream
matrix: {os: [linux, windows]}

parts:
  app:
    tools: [go]
    run: [go, build, -o, "{out}/bin/", ./qrcode]

smoke:
  - name: draws a code that reads back as its text
    data: {script: read_code.py}
    run: ["{python}", "{data.script}", "{root}/bin/qrcode{exe}", gpuship]
    expect: "reads: gpuship"
