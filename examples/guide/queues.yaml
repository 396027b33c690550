# Muster's ConfigMap, with a queue for one team and a queue for everyone else.
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster
  namespace: muster
data:
  queues.yaml: |
    partitions:
      - name: default
        # Work goes to the queue that is named after its namespace, or else to root.default.
        placementrules:
          - {name: tag, value: namespace}
        queues:
          - name: root
            queues:
              - name: analytics
                # Users, a space, then groups: the team, and its namespace's service accounts.
                submitacl: " analysts,system:serviceaccounts:analytics"
                resources:
                  guaranteed: {vcore: 8}
                  max: {vcore: 16}
              - name: default
                submitacl: "*"
                properties:
                  muster.dev/preempt-lower-priority: "true"
                  preemption.delay: 5s
