# GNU FriBidi, a Meson project that builds table generators and runs them.
name: fribidi
source: upstream
matrix: {os: [linux, windows]}

parts:
  app:
    meson: {docs: false}

smoke:
  - name: puts a mixed line into visual order
    data: {text: mixed.txt}
    run: [bin/fribidi, --charset, CapRTL, --nopad, "{data.text}"]    # capitals stand for right-to-left letters
    expect: car is RAC (12) EHT in arabic
