//! What `inject` does to the text of its input.

use serde_json::{Value, json};

use super::{assert_refused, find, pod, printed, server};

const OTHERS: &str = "\
# Only a comment.
---
kind: ConfigMap   # odd   spacing
data: {9000: 'a', on: 0440, twice: 1, twice: 2}
script: |
  ---
  containers:
--- # empty
";
const SERVER: &str = "\
---
# Source: chart/deployment.yaml
kind: Deployment
spec:
    template:
        spec:
            containers:
                # The generator.
                -   name: server
                    image: 'argocd:3' # {\"$imagepolicy\": \"cd:argocd\"}
                    args:
                    # Not a flag.
                    - argocd-repo-server
                    - --
                    volumeMounts:
                      - {name: tmp, mountPath: /tmp}

                    lifecycle:
                      script: |
                        true
                        # The last line.

            # Volumes follow.
            volumes:
            - name: tmp
              secret: {defaultMode: 0440}
# The end.
";

fn read(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).unwrap()
}

#[test]
fn every_line_stays_and_remove_gives_back_every_byte() {
    let input = format!("{OTHERS}{SERVER}...\n---\n{OTHERS}{SERVER}");
    for input in [
        input.clone(),
        input.replace('\n', "\r\n"),
        format!("\u{feff}{input}"),
        format!(
            "\u{feff}{SERVER}\u{feff}{SERVER}---\n\u{feff}{}",
            &SERVER[4..]
        ),
        format!("%YAML 1.1\n{SERVER}"),
        input.trim_end().to_owned(),
    ] {
        let output = printed("--image tailbound:1 --set DRY_RUN=true", &input);
        let mut lines = output.split('\n');
        let mut given = input.split('\n');
        assert!(given.all(|line| lines.any(|it| it == line)), "{output}");
        assert_eq!(
            output.matches("image: tailbound:1").count(),
            2 * input.matches("kind: Deployment").count()
        );
        assert_eq!(printed("--remove", &output), input);
        assert_eq!(printed("--remove", &input), input);
    }
}

#[test]
fn an_edit_does_not_reach_another_container_through_an_anchor() {
    let input = "\
# Source: here
kind: Pod
spec:
  containers:
  - &server
    name: server
    args: [argocd-repo-server]
    volumeMounts: &mounts
    - {name: tmp, mountPath: /tmp}
  - <<: *server
    name: other
    args: [sleep]
";
    let output = printed("--image tailbound:1", input);
    assert!(output.starts_with("# Source: here\n"));
    assert_eq!(find(&read(&output), "other"), find(&read(input), "other"));
    assert_eq!(read(&printed("--remove", &output)), read(input));
}

#[test]
fn json_stays_json_with_its_indentation() {
    let pretty = serde_json::to_string_pretty(&pod(&[server(json!({}))])).unwrap();
    let input = format!(
        "{{ \"kind\" : \"Secret\" }}\n{}\n",
        pretty.replace("  ", "\t")
    );
    let output = printed("--image tailbound:1", &input);
    assert!(output.contains("\n\t\t\"initContainers\": [\n"), "{output}");
    assert_eq!(printed("--remove", &output), input);
}

#[test]
fn unreadable_input_is_refused_with_its_cause() {
    let mut bomb = "a0: &a0 [x, x]\n".to_owned();
    for n in 1..40 {
        bomb += &format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1);
    }
    let line = SERVER.lines().count() + 3;
    for (document, cause) in [
        ("a: 1\n  b: 2\n".to_owned(), format!("line {line}")),
        ("name: {{ .Release.Name }}\n".into(), "unrendered".into()),
        ("[".repeat(100_000), "as YAML".into()),
        (bomb, "aliases expand".into()),
    ] {
        assert_refused("", format!("{SERVER}---\n{document}"), 1, &cause);
    }
    let utf16 = "\u{feff}kind: Pod"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    assert_refused("", Vec::from_iter(utf16), 1, "not UTF-8");
}
