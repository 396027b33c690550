# An example of Muster's queues, in Apache YuniKorn's format. docs/queues.md is the reference.
# Check a file with: muster validate queues.yaml
partitions:
  - name: default

    # The first rule that gives a queue which the submitter may use decides.
    placementrules:
      # The queue in the pod's yunikorn.apache.org/queue label, for those who have queues of their own.
      - name: provided
        filter:
          users: [airflow]
          groups: [data-engineers, researchers]
      # Otherwise a queue for the pod's namespace, made when it is first needed.
      - name: tag
        value: namespace
        create: true
        parent:
          name: fixed
          value: root.namespaces

    # binpacking fills nodes so that an autoscaler can remove empty ones. fair spreads pods out.
    nodesortpolicy:
      type: binpacking

    queues:
      - name: root
        queues:
          - name: etl
            # Users, a space, then groups. An ACL also opens every queue below it.
            submitacl: "airflow data-engineers"
            resources:
              # What preemption wins back for the queue, and what it may use when the cluster has room.
              guaranteed: {vcore: 64, memory: 256Gi}
              max: {vcore: 256, memory: 1Ti}
            queues:
              - name: nightly
                resources:
                  guaranteed: {vcore: 48, memory: 192Gi}
                properties:
                  priority.offset: "100"
                  preemption.delay: 1m
              - name: backfill
                maxapplications: 10
                properties:
                  # A job that fits may pass an older one that does not.
                  muster.dev/fifo: best-effort

          - name: research
            submitacl: " researchers"
            resources:
              guaranteed: {vcore: 32, memory: 128Gi, nvidia.com/gpu: 4}
              max: {vcore: 128, memory: 512Gi, nvidia.com/gpu: 16}
            properties:
              application.sort.policy: fair
            limits:
              - limit: each researcher
                users: ["*"]
                maxapplications: 5
                maxresources: {nvidia.com/gpu: 8}

          - name: namespaces
            parent: true
            submitacl: "*"
            resources:
              max: {vcore: 128, memory: 512Gi}
            # For each namespace's queue. A namespace's quota annotation replaces the max.
            childtemplate:
              maxapplications: 20
              resources:
                max: {vcore: 32, memory: 128Gi}
