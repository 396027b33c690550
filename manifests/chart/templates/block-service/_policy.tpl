{{/*
Pod Security has no level between `baseline` and everything. This is `baseline`, with the node's
network and one directory allowed to the namespace's own user. Takes a tenant.
*/}}
{{- define "muster.blocks.policy" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "muster.clusterMetadata" (print "muster-" .instance) }}
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .name }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE]}
  variables:
    - name: containers
      expression: >-
        dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([]))
        + dyn(object.spec.?ephemeralContainers.orValue([]))
    - name: contexts
      expression: >-
        (variables.containers + [dyn(object.spec)]).filter(it, has(it.securityContext)).map(it, it.securityContext)
    - name: directories
      expression: object.spec.?volumes.orValue([]).filter(it, has(it.hostPath)).map(it, it.hostPath.path)
  validations:
    - expression: variables.directories.all(it, it == '{{ .directory }}/apps')
      message: the only hostPath allowed in this namespace is {{ .directory }}/apps
      reason: Forbidden
    - expression: |-
        !object.spec.?hostNetwork.orValue(false) && size(variables.directories) == 0
        || object.spec.?securityContext.?runAsUser.orValue(0) == {{ .user }}
          && variables.contexts.all(it, it.?runAsUser.orValue({{ .user }}) == {{ .user }})
          && variables.containers.all(it, !it.?securityContext.?allowPrivilegeEscalation.orValue(true)
            && 'ALL' in it.?securityContext.?capabilities.?drop.orValue([])
            && size(it.?securityContext.?capabilities.?add.orValue([])) == 0)
      message: >-
        a pod with hostNetwork or hostPath must have runAsUser {{ .user }}, and each container
        allowPrivilegeEscalation false and all capabilities dropped
      reason: Forbidden
    - expression: |-
        !object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false)
        && variables.containers.all(it, it.?ports.orValue([]).all(port, port.?hostPort.orValue(0) == 0))
      message: hostPID, hostIPC and host ports are not allowed in this namespace
      reason: Forbidden
    - expression: |-
        variables.contexts.all(it, !it.?privileged.orValue(false)
          && !it.?windowsOptions.?hostProcess.orValue(false)
          && it.?capabilities.?add.orValue([]).all(name, name in ['AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER',
            'FSETID', 'KILL', 'MKNOD', 'NET_BIND_SERVICE', 'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT'])
          && it.?procMount.orValue('Default') == 'Default'
          && it.?seccompProfile.?type.orValue('') != 'Unconfined'
          && it.?appArmorProfile.?type.orValue('') != 'Unconfined'
          && it.?seLinuxOptions.?type.orValue('') in ['', 'container_t', 'container_init_t', 'container_kvm_t']
          && it.?seLinuxOptions.?user.orValue('') == '' && it.?seLinuxOptions.?role.orValue('') == ''
          && it.?sysctls.orValue([]).all(sysctl, sysctl.name == 'kernel.shm_rmid_forced' || sysctl.name.startsWith('net.ipv4.')))
        && object.metadata.?annotations.orValue({}).all(key, !key.startsWith('container.apparmor.security.beta.kubernetes.io/')
          || object.metadata.annotations[key] != 'unconfined')
      message: the pod's securityContext asks for more than the baseline Pod Security level allows
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "muster.clusterMetadata" (print "muster-" .instance) }}
spec:
  policyName: muster-{{ .instance }}
  validationActions: [Deny]
{{- end }}
