//! Writes configs that lean on the corners of Go's JSON decoder.

use fastrand::Rng;

use crate::tests::fixtures::fill;

/// Stands for bytes that are not UTF-8 until the text is finished.
const INVALID: &str = "\u{e001}";

pub struct Generator {
    rng: Rng,
    /// The chance, in percent, of each oddity that Go tolerates.
    quirks: u8,
    /// The chance, in percent, of each oddity that is likely to be fatal.
    faults: u8,
}

type Field = (&'static str, String);

impl Generator {
    pub fn config(seed: u64) -> Vec<u8> {
        let mut rng = Rng::with_seed(seed);
        let (quirks, faults) = (rng.u8(5..35), [0, 0, 3, 8][rng.usize(..4)]);
        let text = fill(&Self { rng, quirks, faults }.document());
        text.split(INVALID).map(str::as_bytes).collect::<Vec<_>>().join(&b"\xe2\x82\xff"[..])
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn pick(&mut self, options: &[&str]) -> String {
        options[self.rng.usize(..options.len())].into()
    }

    fn document(&mut self) -> String {
        let body = self.root();
        if self.chance(3 * self.faults) {
            let frames = [
                "@x",
                "@{}",
                "@,",
                "@\0",
                "\u{feff}@",
                "\u{c}@",
                "\u{a0}@",
                "[@]",
                "@//",
                " ",
                "1",
            ];
            return self.pick(&frames).replace('@', &body);
        }
        self.pick(&["@", "@", "@\n", " \t@\r\n"]).replace('@', &body)
    }

    fn root(&mut self) -> String {
        let mut fields = vec![("tlsClientConfig", self.tls())];
        for _ in 0..self.rng.usize(1..3) {
            let more = match self.rng.u8(..8) {
                0 => vec![("username", self.string()), ("password", self.string())],
                1 => vec![("awsAuthConfig", self.aws())],
                2 | 3 => vec![("execProviderConfig", self.exec())],
                4 => vec![("proxyUrl", self.proxy()), ("disableCompression", self.boolean())],
                _ => vec![("bearerToken", self.string())],
            };
            fields.extend(more);
        }
        if self.chance(self.quirks / 2) {
            fields.push(("tlsClientConfig", self.tls()));
        }
        self.object(fields)
    }

    fn tls(&mut self) -> String {
        let mut fields = if self.chance(40) {
            vec![("insecure", self.boolean())]
        } else {
            vec![("caData", self.bytes("${CA}"))]
        };
        if self.chance(30) {
            fields.push(("serverName", self.string()));
        }
        if self.chance(30) {
            fields.extend([("certData", self.bytes("${CERT}")), ("keyData", self.bytes("${KEY}"))]);
        }
        self.object(fields)
    }

    fn aws(&mut self) -> String {
        let fields = ["clusterName", "roleARN", "profile"].map(|name| (name, self.string()));
        self.object(fields.into())
    }

    fn exec(&mut self) -> String {
        let args: Vec<_> = (0..self.rng.u8(..4)).map(|_| self.element()).collect();
        let env: Vec<_> = (0..self.rng.u8(..3))
            .map(|_| format!(r#""{}":{}"#, self.pick(&["A", "a", "B", r"\u0043"]), self.element()))
            .collect();
        let fields = vec![
            ("command", r#""/nonexistent/plugin""#.into()),
            ("apiVersion", r#""client.authentication.k8s.io\/v1""#.into()),
            ("args", format!("[{}]", args.join(","))),
            ("env", format!("{{{}}}", env.join(","))),
            ("installHint", self.string()),
        ];
        self.object(fields)
    }

    fn proxy(&mut self) -> String {
        self.pick(&[r#""http://127.0.0.1:1""#, r#""socks5://u:p@127.0.0.1:1""#, r#""""#])
    }

    fn boolean(&mut self) -> String {
        self.pick(&["true", "false"])
    }

    fn element(&mut self) -> String {
        if self.chance(self.quirks) { "null".into() } else { self.maybe_wrong(Self::string) }
    }

    fn string(&mut self) -> String {
        let mut text = format!("s{}", self.rng.u16(..));
        while self.chance(2 * self.quirks) {
            text += &self.pick(&[
                r"\u0041",
                r"\/",
                r"\\",
                r#"\""#,
                "é",
                r"\ud83d\ude00",
                r"\ud800",
                r"\udc00",
                r"\uD800\u0041",
                r"\ud800\\",
                "<",
                INVALID,
            ]);
        }
        if self.chance(self.faults) {
            text += &self.pick(&["\n", "\t", r"\x41", r"\'", r"\u12", r"\U0041", r"\ud800\u"]);
        }
        format!("\"{text}\"")
    }

    fn bytes(&mut self, placeholder: &str) -> String {
        let encoded = fill(placeholder);
        let (head, tail) = encoded.split_at(self.rng.usize(..encoded.len()));
        if self.chance(4 * self.faults) {
            return self.pick(&[
                r#""QQ""#,
                r#""QQ=""#,
                r#""QQ==QQ==""#,
                r#""QUJD====""#,
                r#""-_-_""#,
                r#""QU JD""#,
                r#""QR==""#,
                r#""QQ=\n=""#,
                r#""\n""#,
                "[256]",
                "[-0]",
                "[65.0]",
                "[1e1]",
                r#"["A"]"#,
                "[null,65]",
                "[]",
            ]);
        }
        match self.chance(2 * self.quirks).then(|| self.rng.u8(..3)) {
            Some(0) => format!(r#""{head}\r\n{tail}\n""#),
            Some(1) => format!("\"{}\"", encoded.replace('L', r"\u004c")),
            Some(_) => format!("{:?}", crate::cluster::pem::decode_base64(&encoded).unwrap()),
            None => format!("\"{encoded}\""),
        }
    }

    fn maybe_wrong(&mut self, right: impl FnOnce(&mut Self) -> String) -> String {
        if self.chance(self.faults) {
            self.pick(&["1", "true", r#""true""#, "[]", "{}", "[[]]", "01", "True", "NaN", "'a'"])
        } else {
            right(self)
        }
    }

    fn key(&mut self, name: &str) -> String {
        match self.chance(self.quirks).then(|| self.rng.u8(..12)) {
            Some(0..4) => name.to_uppercase(),
            Some(4..6) => name.to_lowercase(),
            Some(6..9) => name.replace('a', r"\u0041").replace('e', r"\u0065"),
            Some(9) => name.replace('s', "\u{17f}").replace(['k', 'K'], r"\u212a"),
            Some(10) => name.replace('i', &self.pick(&["\u{131}", "\u{130}"])),
            Some(_) => format!("{name}{}", self.pick(&["_", " ", r"\u0000"])),
            None => name.into(),
        }
    }

    fn object(&mut self, mut fields: Vec<Field>) -> String {
        if self.chance(self.quirks / 2) {
            fields.push((fields[self.rng.usize(..fields.len())].0, "null".into()));
        }
        if self.chance(self.quirks) {
            let junk = ["1e999", "-0.0E+1", r#"{"a":1,"a":["\ud800"]}"#, "null"];
            fields.push(("unknown", self.pick(&junk)));
        }
        self.rng.shuffle(&mut fields);
        let entries = fields.into_iter().map(|(name, value)| {
            let value = if self.chance(self.quirks / 4) { "null".into() } else { value };
            format!("\"{}\" :\n{}", self.key(name), self.maybe_wrong(|_| value))
        });
        let entries = entries.collect::<Vec<_>>().join(",");
        format!("{{{entries}{}}}", if self.chance(self.faults / 2) { "," } else { "" })
    }
}
