# yaml-language-server: $schema=../../dist/surefoot.schema.json
read_from: [.surefoot/references]

tools:
  write_script: { function: ./renderer.ts#writeScript, effect: none }
  draw_frames: { function: ./renderer.ts#drawFrames, effect: none }
  render_shot: { function: ./renderer.ts#renderShot, effect: none, cost_usd: args.seconds * 0.02 }
  assemble: { function: ./renderer.ts#assemble, effect: none }
  make_slides: { function: ./renderer.ts#makeSlides, effect: none }

  compose_music:
    description: Write the soundtrack to music.wav.
    input: { seconds: number }
    effect: none
    command:
      run:
        [
          ffmpeg,
          -v,
          error,
          -y,
          -f,
          lavfi,
          -i,
          "sine=frequency=330:beep_factor=2:duration={{ args.seconds }}",
          music.wav,
        ]
      # The sandbox needs Linux. Remove this line there.
      sandbox: none

  publish:
    function: ./channel.ts#publish
    effect: at_most_once
    lookup: { function: ./channel.ts#findPost }
    undo: { function: ./channel.ts#takeDown, effect: idempotent }

deliverables:
  storyboard:
    files: "{{ output.files }}"
    checks:
      - { check: count, equals: "{{ steps.script.beats.size() }}" }
      - { check: media, width: "{{ input.width }}", height: "{{ input.height }}" }

  video_ad:
    files: "{{ output.files }}"
    checks:
      - { check: count, equals: 1 }
      - {
          check: media,
          width: "{{ input.width }}",
          height: "{{ input.height }}",
          seconds: "{{ input.seconds }}",
          audio: true,
        }
      - { check: not_black, max_share: 0.1 }
      - { check: not_silent }
      - { check: distinct, from: "{{ input.reference }}" }

  carousel:
    files: "{{ output.files }}"
    checks:
      - { check: count, equals: "{{ steps.script.beats.size() }}" }
      - { check: media, width: "{{ input.width }}", height: "{{ input.width }}" }
      - { check: not_black }

  post:
    checks:
      - function: ./channel.ts#isLive

notify: [console]

agents:
  make_ad:
    input:
      product: string
      # The customer's own clip, which must not come back as the ad.
      reference: string
      width: integer
      height: integer
      seconds: number
      misbehave: string?
    budget: { usd: 1 }
    timeouts: { tool: 2m, step: 3m, run: 15m }
    delivers: post
    steps:
      script:
        tool: write_script
        args: { product: "{{ input.product }}", seconds: "{{ input.seconds }}" }
      frames:
        tool: draw_frames
        args: { count: "{{ steps.script.beats.size() }}", width: "{{ input.width }}", height: "{{ input.height }}" }
        delivers: storyboard
      review:
        gate:
          ask: "Render this ad for {{ input.product }}?"
          show: "{{ steps.script }}"
          files: "{{ steps.frames.files }}"
      shots:
        for_each: "{{ steps.script.beats }}"
        concurrency: 2
        tool: render_shot
        args: { frame: "{{ steps.frames.files[int(index)] }}", seconds: "{{ item.seconds }}" }
      music:
        needs: [review]
        tool: compose_music
        args: { seconds: "{{ input.seconds }}" }
      cut:
        needs: [shots, music]
        tool: assemble
        args:
          shots: "{{ steps.shots }}"
          music: music.wav
          seconds: "{{ input.seconds }}"
          reference: "{{ input.reference }}"
          misbehave: "{{ input.?misbehave.orValue('') }}"
        delivers: video_ad
      slides:
        needs: [review]
        tool: make_slides
        args: { frames: "{{ steps.frames.files }}", misbehave: "{{ input.?misbehave.orValue('') }}" }
        delivers: carousel
      publish:
        needs: [cut, slides]
        tool: publish
        args: { caption: "{{ steps.script.caption }}", files: "{{ steps.cut.files + steps.slides.files }}" }
