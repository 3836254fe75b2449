use serde_json::{Value, json};

use super::Random;

/// The size of a value as Go encodes it, worked out by another route than tailbound's.
pub fn go_size(value: &Value) -> usize {
    let text = value.to_string();
    let count = |wanted: &[char]| text.chars().filter(|c| wanted.contains(c)).count();
    text.len() + 5 * count(&['<', '>', '&']) + 3 * count(&['\u{2028}', '\u{2029}'])
}

/// Short lines of the characters that cost the most.
pub fn hostile_text(random: &mut Random, bytes: usize) -> String {
    const PIECES: [&str; 12] = [
        "<",
        ">",
        "&",
        "\"",
        "\\",
        "\t",
        "\u{1b}[31m",
        "\u{2028}",
        "\u{1}",
        "é",
        "😀",
        "plain ",
    ];
    let mut text = String::new();
    while text.len() < bytes {
        text.extend((0..random.below(12)).map(|_| PIECES[random.below(PIECES.len())]));
        text.push('\n');
    }
    text
}

/// A status with a few or many hostile fields, of about `bytes` together.
pub fn hostile_status(random: &mut Random, bytes: usize) -> Value {
    let count = [1, 2, 7, 40, 400][random.below(5)];
    let mut field = || {
        let length = random.below(2 * bytes / count);
        // By chance, a first line would now and then open a field as data, which is never cut.
        "it printed\n".to_owned() + &hostile_text(random, length)
    };
    let conditions: Vec<Value> = (0..count)
        .map(|index| json!({"type": format!("T{index}"), "message": field()}))
        .collect();
    json!({"observedGeneration": 7, "deploy": {"stdout": field(), "stderr": field(), "exitCode": 1}, "conditions": conditions})
}
