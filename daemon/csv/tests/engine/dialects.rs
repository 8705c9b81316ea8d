//! Delimiters, encodings, line endings and chunk boundaries.

use belay_proto::fix::{Charset, WriteMode};
use encoding_rs::WINDOWS_1252;

use super::*;

fn encode_in_all_encodings(text: &str) -> [Vec<u8>; 5] {
    let with_bom = format!("\u{feff}{text}");
    let encode_utf16 =
        |to_bytes: fn(u16) -> [u8; 2]| with_bom.encode_utf16().flat_map(to_bytes).collect();
    [
        text.into(),
        with_bom.clone().into(),
        WINDOWS_1252.encode(text).0.into(),
        encode_utf16(u16::to_le_bytes),
        encode_utf16(u16::to_be_bytes),
    ]
}

#[test]
fn fix_produces_same_result_in_all_dialects() {
    for delimiter in [",", ";", "\t", "|"] {
        for preamble in [
            "",
            "sep=~\n",
            "Prices, May; all | of them\n\n",
            "Prices~~\n~~\n",
        ] {
            for ending in ["\n", "\r\n", "\r"] {
                let encode_files = |sku, price| {
                    let text = format!(
                        "{preamble} SKU ~Name~Price\n{sku}~\"Käse, \"\"alt\"\"\n€\"~\"{price}\"\n\n~~\nB2~x~3"
                    );
                    encode_in_all_encodings(&text.replace('~', delimiter).replace('\n', ending))
                };
                for (old, new) in encode_files("a1", "1.5")
                    .into_iter()
                    .zip(encode_files("A1", "1,5"))
                {
                    let output = run_fix(&old, &build_product_request(Risk::Low)).unwrap();
                    assert_eq!(&output.files[0], &new, "{}", String::from_utf8_lossy(&old));
                    assert_eq!(
                        output.get_counts(),
                        [2, 0, 0, 0],
                        "{}",
                        String::from_utf8_lossy(&old)
                    );
                }
            }
        }
    }
}

#[test]
fn fix_preserves_padding_fences_and_totals() {
    for file in [
        "sku, name, price\n{sku}, \"a, b\",   \"{price}\"\nB2, , 3\n",
        "```csv\nsku;price\n{sku};{price}\n```\n",
        "sku;name;price\n{sku};a;{price}\nTotal:;;1.5\n",
    ] {
        let fill_template = |sku, price| file.replace("{sku}", sku).replace("{price}", price);

        let request = build_product_request(Risk::Medium);
        let output = run_fix(fill_template("a1", "1.5"), &request).unwrap();
        assert_eq!(output.get_text(), &*fill_template("A1", "1,5"));
        assert_eq!(output.get_counts(), [2, 0, 0, 0]);
    }

    let request = build_product_request(Risk::Low);
    assert_eq!(
        run_fix("sku;name;price\nsum;Saw;1\n", &request)
            .unwrap()
            .get_text(),
        "sku;name;price\nSUM;Saw;1\n"
    );

    let request = build_product_request(Risk::Low);
    assert_eq!(
        run_fix("sku;price\nA; 1.5\nB;2\n", &request)
            .unwrap()
            .get_text(),
        "sku;price\nA;1,5\nB;2\n"
    );
}

#[test]
fn canonical_writer_produces_same_output_for_all_encodings() {
    let build_canonical_request = |encoding| FixRequest {
        write_mode: WriteMode::Canonical,
        encoding,
        ..FixRequest::default()
    };
    let expected = "\"a\";\"b\"\r\n\"1\";\"€ \"\"x\"\"\n\"\r\n\"\";\"2\"\r\n";
    for file in encode_in_all_encodings("a;\"b\"\n1;\"€ \"\"x\"\"\n\"\n;2") {
        assert_eq!(
            run_fix(&file, &build_canonical_request(None))
                .unwrap()
                .get_text(),
            expected
        );

        let request = build_canonical_request(Some(Charset::Windows1252));
        assert_eq!(
            run_fix(&file, &request).unwrap().files[0],
            encode_in_all_encodings(expected)[2]
        );
    }

    let request = build_canonical_request(Some(Charset::Windows1252));
    assert_error_contains(
        run_fix("a;b\n1;Łódź\n", &request),
        "row 2, b has the character 'Ł'",
    );
}

#[test]
fn fix_fails_when_input_is_not_csv() {
    let request = build_product_request(Risk::Low);
    assert_error_contains(
        run_fix("sku,price\nA,1\n\"B,2\nC,3\n", &request),
        "row 3 has an unclosed quote",
    );
    assert_error_contains(
        run_fix(b"PK\x03\x04\0\0", &FixRequest::default()),
        "not a text file",
    );
}

#[test]
fn fix_preserves_or_rejects_random_bytes() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted_count = 0;
    for _ in 0..3000 {
        let file: Vec<u8> = (0..random.usize(..40))
            .map(|_| *random.choice(b"ab\"\",;\t\r\n\n \xe4").unwrap())
            .collect();
        if let Ok(output) = run_fix(&file, &FixRequest::default()) {
            assert_eq!(output.files, [file]);
            accepted_count += 1;
        }
    }
    assert!(accepted_count > 2000);
}

#[test]
fn parser_reassembles_records_across_chunks() {
    let format_rows = |sku: &str| {
        (0..90_000)
            .map(|index| format!("{sku}{index};\"{}\r\n\"\"ä\";1\r\n", "x".repeat(index % 17)))
            .collect::<String>()
    };
    let [old, new] = ["a", "A"]
        .map(|sku| encode_in_all_encodings(&format!("sku;note;price\r\n{}", format_rows(sku))));
    for index in [0, 3] {
        assert!(
            run_fix(&old[index], &build_product_request(Risk::Low))
                .unwrap()
                .files[0]
                == new[index]
        );
    }
}
