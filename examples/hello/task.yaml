# hutch run --out results examples/hello/task.yaml
name: hello
image: python
inputs: [task.yaml]
steps:
  - name: count
    run: python3 -c 'print(len(open("task.yaml").read().split()), "words")' | tee /out/count.txt
  - name: try-the-network
    run: curl -sS https://example.com/ | jq -r .message
