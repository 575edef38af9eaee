# Uses every part of the format.
models:
  local:
    {
      provider: openai-compatible,
      id: m,
      base_url: "${HOST}/v1",
      headers: { x-team: "${TEAM:-a}" },
      price: { input: 0, output: 0 },
    }
  vision: { module: "./tools.ts#vision", price: { input: 1, output: 2 }, limits: { per_minute: 5 } }
mcp_servers:
  files: { command: [files-server, .], env: { ROOT: "${ROOT}" }, tools: [move_file] }
  crm:
    url: "${CRM}/mcp"
    tools:
      lead.find: { as: find_lead, effect: none }
      add_lead: { undo: { mcp: { server: crm, tool: drop_lead, args: { id: "{{ result.id }}" } } } }
      ping:
tools:
  render:
    input: { beat: string, seconds: { type: number, minimum: 0 }, tags: "string[]?" }
    http: { method: POST, url: "${FARM}/jobs", body: { beat: "{{ args.beat }}", ref: "{{ key }}" } }
    effect: at_most_once
    lookup: { http: { url: "${FARM}/jobs?ref={{ key }}" }, found: result.total > 0 }
    undo: { function: "./tools.ts#cancel", effect: idempotent }
    identity: [beat]
    approval: { when: args.seconds > 5, ask: "Render {{ args.beat }}?", expires: 1d }
    cost_usd: args.seconds * 0.1
    clamp: { seconds: { min: 1, max: 8 } }
    poll: { http: { url: "${FARM}/jobs/{{ result.id }}" }, until: result.done, failed: result.failed }
  cut:
    input: { type: object, properties: { shots: { type: array, items: { type: string } } }, required: [shots] }
    command: { run: [cut, "{{ args.shots }}"], sandbox: { read: [fonts] } }
    effect: none
deliverables:
  video:
    files: "{{ output.files }}"
    checks:
      - { check: count, equals: 1 }
      - { check: media, width: 1080, seconds: "{{ input.seconds }}" }
      - { judge: { model: vision, ask: Is it one product? } }
  lead:
    checks:
      - { mcp: { server: crm, tool: count }, expect: result > 0, reason: "There are {{ result }}." }
      - { function: "./tools.ts#verify" }
notify: [console, { http: { method: POST, url: "${PUSH}", body: "{{ args.question }}" } }]
read_from: [assets]
artifacts: { s3: { bucket: "${BUCKET}" } }
agents:
  sales:
    input: { name: string }
    prompt: "Add {{ input.name }}."
    tools: [find_lead, add_lead, run_code]
    rules: { add: { tool: add_lead, args: { name: "{{ input.name }}" } } }
    delivers: lead
    timeouts: { step: 5s, tool: 2s }
    retry: { contract: { attempts: 1 } }
    fallback_chain: [{ model: local, temperature: 0 }, rules_planner]
  ad:
    input: { seconds: number }
    steps:
      script: { prompt: Write the beats., output: { beats: array } }
      review: { gate: { ask: Go on?, show: "{{ steps.script.beats }}" } }
      shots:
        { for_each: "{{ steps.script.beats }}", concurrency: 2, tool: render, args: { beat: "{{ item }}", seconds: 3 } }
      lead: { needs: [review], when: input.seconds > 9, agent: sales, args: { name: Ad } }
      tidy: { plan: { prompt: Tidy up., tools: [move_file] } }
      cut: { needs: [shots], tool: cut, args: { shots: "{{ steps.shots }}" }, delivers: video, rework: 1 }
    delivers: video
    fallback_chain: [local]
