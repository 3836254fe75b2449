use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::{Process, Run, Scratch, until, with_reason};

/// What `once --json` printed.
pub struct Pass(pub Value);

impl Pass {
    pub fn findings(&self, reason: &str) -> Vec<Value> {
        with_reason(&self.0["findings"], reason)
    }

    pub fn notes(&self, reason: &str) -> Vec<Value> {
        with_reason(&self.0["notes"], reason)
    }

    pub fn actions(&self) -> Vec<&str> {
        self.0["actions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|action| action["action"].as_str().unwrap())
            .collect()
    }

    #[track_caller]
    pub fn clean(self) -> Pass {
        assert_eq!(self.0["findings"], serde_json::json!([]));
        self
    }
}

impl Scratch {
    #[track_caller]
    pub fn once(&self, arguments: &str) -> Pass {
        Pass(
            serde_json::from_str(&self.tailbound(&format!("once --json {arguments}")).ok())
                .unwrap(),
        )
    }

    /// Waits until all that was written so far is `millis` old. A change time cannot be set back.
    pub fn age(&self, millis: u64) {
        let old = SystemTime::now() + Duration::from_millis(millis);
        until("it is old", || SystemTime::now() > old);
    }

    /// Runs `script` in a shell that then stays, with whatever cwd and descriptors it has.
    pub fn holding(&self, script: &str) -> Process {
        let mut shell = self.sh(&format!("{script}; echo ready; read -r line"));
        let mut process = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).start();
        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        assert_eq!(line, "ready\n", "{script}");
        process
    }
}
